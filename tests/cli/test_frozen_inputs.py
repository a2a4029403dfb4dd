import numpy as np

from emlr_kit import EMLRRegressor
from tests.transmitters import DAY, HISTORY, boiler, frozen


def test_predict_has_the_estimators_doubts(emlr, csv_of):
    X, y = boiler(0, HISTORY + 4 * DAY)
    model = EMLRRegressor(calendar=None).fit(X[:HISTORY], y[:HISTORY])
    model.save("m.emlr")
    later = frozen(X[HISTORY:], slice(DAY, 3 * DAY), "temp")
    statuses = np.asarray(model.status(later))
    assert any("frozen" in each for each in statuses)

    def predicted(table, *options):
        table.to_csv("a.csv", index=False)
        return csv_of("predict", "m.emlr", "a.csv", "--status", "--interval", 0.9, *options)

    found = predicted(later)
    assert found.status.tolist() == statuses.tolist()
    np.testing.assert_allclose(found[["lower", "upper"]], model.predict_interval(later, 0.9))
    assert predicted(later[::-1]).status.tolist() == statuses[::-1].tolist()
    since = predicted(later, "--since", later.time.iloc[2 * DAY])
    assert since.status.tolist() == statuses[2 * DAY :].tolist()
    undated = later.drop(columns="time")
    for table in undated, undated.assign(time="soon"):
        assert predicted(table).status.tolist() == list(model.status(undated))
