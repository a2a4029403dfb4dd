"""`emlr score` reads the time for an exported graph as it does for the model."""

import pytest

from tests.cli.test_calendar import FIT, LATER, SPELLINGS, office, write


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_graph_scores_as_its_model_does(emlr, csv_of, spelling):
    times, options = SPELLINGS[spelling]
    write(times, office())
    emlr(*FIT, *options)
    emlr("export", "model", "-o", "graph.onnx", "--interval", 0.9)
    of_graph, of_model = csv_of("score", "graph.onnx", *LATER[1:]), csv_of("score", *LATER)
    bounds = ["lower", "upper"]  # of the total, which need the history's errors
    assert of_graph.drop(columns=bounds).equals(of_model.drop(columns=bounds))
    assert of_graph[bounds].isna().all(axis=None)
