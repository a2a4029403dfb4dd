"""A model as one IEC 61131-3 function block, in Structured Text."""

import math
import re
from collections import defaultdict

from emlr_kit.core.dates.clock import LATEST, LEAST_SECONDS
from emlr_kit.core.dates.durations import duration_text
from emlr_kit.core.description import describe_leaf
from emlr_kit.core.model import MISSING_INPUT, STATUSES, Model
from emlr_kit.core.terms.expressions import Expression, given, parts_of
from emlr_kit.core.terms.formulas import TIME
from emlr_kit.export.arithmetic import bounded, missing_code, unseen_code
from emlr_kit.export.source import sampling
from emlr_kit.export.source.plc_text import (
    LARGEST_READING,
    MISSING_NUMBER,
    Names,
    branches,
    comment,
    indented,
    real,
    remark,
    string,
    wrapped,
)
from emlr_kit.export.source.printer import machine_spellings, provenance
from emlr_kit.export.source.program import Program
from emlr_kit.export.source.statements import Statements
from emlr_kit.export.source.unrolling import Unrolled
from emlr_kit.export.timing import clock_of, seconds_note, years_notes

_SHOWN_DIGITS = 6
_BIAS = given("bias")
_STATUS_NAMES = [f"STATUS_{word}".upper().replace(" ", "_") for word in STATUSES]
_OWN_NAMES = (
    *("reset", "sample_time", "time_seconds", "time_ok"),
    *("prediction", "unbiased", "lower", "upper", "leaf", "status", "settled"),
    *("MISSING", "k", "places", "first", "last", "middle"),
    *_STATUS_NAMES,
    *sampling.TIMING_VARIABLES,
)


def structured_text(model: Model, coverage: float | None, prefix: str) -> str:
    if not re.fullmatch(r"[A-Za-z](_?[A-Za-z0-9])*", prefix):
        raise ValueError(f"prefix must be a PLC's name, such as 'boiler', but is {prefix!r}.")
    block = _Block(model, coverage)
    body = block.body()  # first, since it finds the variables that it needs
    sections = [
        [*comment(*block.heading()), f"FUNCTION_BLOCK {prefix}_model"],
        *(
            [kind, *indented(declarations), "END_VAR"]
            for kind, declarations in (
                ("VAR_INPUT", block.inputs()),
                ("VAR_OUTPUT", block.outputs()),
                ("VAR CONSTANT", block.constants()),
                ("VAR", block.variables()),
            )
        ),
        *filter(None, body),
        ["END_FUNCTION_BLOCK"],
    ]
    return "\n\n".join(map("\n".join, sections)) + "\n"


class _Block:
    def __init__(self, model: Model, coverage: float | None) -> None:
        self.model = model
        self.columns = columns = model.columns
        self.coverage = coverage
        has_step = columns.clock is not None and sampling.can_be_timed(columns.clock.step)
        self.program = Program(sampling.with_sampled_lags(model), coverage, True, has_step)
        self.names = Names(columns, _OWN_NAMES)
        self.pins = {
            name: (self.names.new("in", name), self.names.new("ok", name))
            for name in columns.names
            if name in columns.required
        }
        self.unrolled = unrolled = Unrolled(self.program, self._new_name)
        self.printer = Statements(unrolled, self.names, columns.numeric)
        self.read = [unrolled.given("reading", name) for name in columns.inputs]
        self.read += [unrolled.given("code", name) for name in columns.categories]
        self.features = [unrolled.feature(j) for j in range(len(columns.numeric))]
        self.results = self._results()
        self.pushes = self._pushes()
        self.pushed = [part for push in self.pushes.values() for part in push]
        self.needed = [*self.features, *self.pushed, *self.results.values()]

    def _new_name(self, quantity: str, column: str | None) -> str:
        return "unbiased" if quantity == "prediction" else self.names.new(quantity, column)

    def _results(self) -> dict[str, Expression]:
        """The bias comes before the target's bounds, so that an interval keeps its reach."""
        results, unrolled = self.program.results, self.unrolled
        found = {}
        if (unbiased := unrolled(results["prediction"])).name != "unbiased":  # it took no work
            found["unbiased"] = unbiased
        for name in list(results)[:-1]:
            value = results[name] if name == "prediction" else results[name].operands[0]
            free = value.operands[0] if value.operation == "clamp" else value
            found[name] = unrolled(bounded(self.model, free + _BIAS))
        return found | {"status": _named_status(unrolled(results["status"].operands[0]))}

    def _pushes(self) -> dict[Expression, tuple[Expression, Expression]]:
        """What enters each delay line that is read, and by how many places it moves."""
        unrolled = self.unrolled
        offered = {
            unrolled.line_of(update, j): (unrolled(update.value, j), unrolled(update.places, j))
            for update in self.program.updates
            for j in range(len(update.starts))
        }
        reached = [*self.features, *self.results.values()]
        pushes = {}
        while lines := [line for line in parts_of(reached, "given") if line in offered]:
            for line in lines:
                pushes[line] = offered.pop(line)
                reached += pushes[line]
        return pushes

    # Declarations

    def heading(self) -> list[str]:
        columns = self.columns
        lines = [f"Predicts {self.model.target}.", provenance(self.model), ""]
        lines.append(
            "Call it in every scan. Wire each input's quality to its flag: while that is "
            "FALSE, the input counts as missing, and the status says so."
        )
        if self.pushes:
            step = duration_text(columns.clock.step) if columns.clock else "sample_time"
            what = "Its lags take" if columns.has_memory else "Its checks take"
            lines.append(f"{what} a sample every {step}, so the task must be at least that quick.")
        return [*lines, *years_notes(columns), *self.program.notes]

    def inputs(self) -> list[str]:
        columns = self.columns
        lines = []
        for name, (value, flag) in self.pins.items():
            kind = "STRING" if name in columns.categories else "LREAL"
            lines += [f"{value} : {kind}; {remark(name)}", f"{flag} : BOOL := TRUE;"]
        if clock := clock_of(self.program.model.columns):
            note = remark(f"{clock.name}, in {seconds_note(clock)}")
            lines += [f"time_seconds : LREAL; {note}", "time_ok : BOOL := TRUE;"]
        lines.append("bias : LREAL; (* added to the prediction, as from a laboratory result *)")
        if self.pushes and not columns.clock:
            lines.append("sample_time : TIME; (* between the rows of the fit; it must be set *)")
        if self.pushes:
            lines.append("reset : BOOL; (* while TRUE, forget all earlier samples *)")
        return lines

    def outputs(self) -> list[str]:
        lines = ["prediction : LREAL;", "unbiased : LREAL; (* the same without the bias *)"]
        if self.coverage is not None:
            note = f"(* an interval with a coverage of {self.coverage} *)"
            lines += [f"lower : LREAL; {note}", "upper : LREAL;"]
        lines += ["leaf : DINT; (* the rule that applies *)"]
        lines += ["status : INT; (* one of the STATUS_ constants *)"]
        if self.columns.has_memory:
            lines.append("settled : BOOL; (* FALSE until the lags have forgotten their start *)")
        return lines

    def constants(self) -> list[str]:
        lines = [f"{name} : INT := {code};" for code, name in enumerate(_STATUS_NAMES)]
        lines.append(f"MISSING : LREAL := {real(MISSING_NUMBER)}; (* stands for no value *)")
        if self.pushes and self.columns.clock:
            lines.append(f"sample_time : TIME := {sampling.time_literal(self.columns.clock.step)};")
        for table in parts_of(self.needed, "series"):
            numbers = ", ".join(map(real, table.values.tolist()))
            lines += wrapped(f"{table.name} : {_array(len(table.values))} := [{numbers}];")
        return lines

    def variables(self) -> list[str]:
        terms = dict(zip(self.features, self.columns.numeric, strict=True))
        described = {part: name for part, name in terms.items() if name not in self.columns.inputs}
        lines = [f"{part.name} : LREAL; {remark(name)}" for part, name in described.items()]
        kinds = self.printer.scratch | (sampling.TIMING_VARIABLES if self.pushes else {})
        for part in parts_of([*self.needed, *self.read], "given", "step"):
            if part not in described and part.name not in (_BIAS.name, *_OWN_NAMES):
                length = self.unrolled.lines.get(part, 1)
                kinds[part.name] = _array(length) if length > 1 else "LREAL"
        by_kind = defaultdict(list)
        for name, kind in kinds.items():
            by_kind[kind].append(name)
        for kind, names in by_kind.items():
            lines += wrapped(f"{', '.join(names)} : {kind};")
        return lines

    # Statements

    def body(self) -> list[list[str]]:
        """Only the steps that the memory takes part in wait for a sample."""
        steps = parts_of(self.needed, "step")
        recalling = [step for step in steps if self._recalls(step.operands[0])]
        for_sample = parts_of([*recalling, *self.pushed], "step")
        sampled = [step for step in for_sample if self.pushes.keys() & parts_of([step], "given")]
        before = [step for step in for_sample if step not in sampled]
        terms = [step for step in parts_of(self.features, "step") if step not in for_sample]
        late = [step for step in steps if step not in {*for_sample, *terms}]
        results = [line for each in self.results.items() for line in self.printer.assign(*each)]
        return [
            ["(* The inputs *)", *self._read(), *self._assign(before)],
            self._sample(sampled),
            self._assign(terms),
            self._choose_leaf(),
            [
                "(* The leaf's equation and limits, and what is known of its error *)",
                *self._assign(late),
            ],
            results,
        ]

    def _recalls(self, part: Expression) -> bool:
        """Whether it reads a delay line itself, and not by way of a step."""
        return part in self.pushes or (
            part.operation != "step" and any(map(self._recalls, part.operands))
        )

    def _assign(self, steps: list[Expression]) -> list[str]:
        return [line for step in steps for line in self.printer.assign(step.name, step.operands[0])]

    def _read(self) -> list[str]:
        columns = self.columns
        lines = []
        for name, (value, flag) in self.pins.items():
            if name in columns.inputs:
                reading = self.unrolled.given("reading", name).name
                is_good = f"{flag} AND ABS({value}) < {real(LARGEST_READING)}"
                lines += wrapped(f"{reading} := SEL({is_good}, MISSING, {value});")
                continue
            code = self.unrolled.given("code", name).name
            lines += [f"{code} := {real(unseen_code(columns, name))}; (* unseen *)"]
            lines += [f"IF NOT {flag} THEN {code} := {real(missing_code(columns, name))};"]
            for text, number in machine_spellings(columns, name).items():
                lines.append(f"ELSIF {value} = {string(text)} THEN {code} := {real(number)};")
            lines.append("END_IF;")
        if self.program.model.columns.uses_time:
            is_good = f"time_seconds >= {real(LEAST_SECONDS)} AND time_seconds < {real(LATEST)}"
            seconds = self.unrolled(TIME).name
            lines += wrapped(f"{seconds} := SEL(time_ok AND {is_good}, MISSING, time_seconds);")
        return lines

    def _sample(self, steps: list[Expression]) -> list[str]:
        if not self.pushes:
            return []
        printer, columns = self.printer, self.columns
        lines = ["(* The memory moves on once in each sample_time. *)"]
        if columns.lags:
            lines.append(
                "(* A lag's line 1 is its dead time, and line 0 its first-order filter. *)"
            )
        if not columns.clock:
            unset = [f"status := {_STATUS_NAMES[MISSING_INPUT]};", "settled := FALSE;", "RETURN;"]
            lines += branches([("sample_time <= T#0s", unset)])
        emptied = [each for line in self.pushes for each in printer.empty(line)]
        lines += branches([("reset OR NOT has_started", ["has_started := FALSE;", *emptied])])
        moves = [each for line, push in self.pushes.items() for each in printer.push(line, *push)]
        taken = [*self._assign(steps), *moves, "has_started := TRUE;"]
        if columns.has_memory:
            needed = math.ceil(max(term.settling_rows for term in columns.terms))
            lags = [term.name for term in columns.terms if term.memory_size]
            running = [f"{printer.feature('x', name)} <> MISSING" for name in lags]
            counts = " AND ".join([f"samples <= {needed}", *running])
            taken += branches([(counts, ["samples := samples + 1;"])])
            taken.append(f"settled := samples > {needed};")
        return [*lines, *sampling.TIMING.splitlines(), *branches([("is_due", taken)])]

    def _choose_leaf(self) -> list[str]:
        model = self.model
        used = [part for part in parts_of(self.needed, "given") if part in self.unrolled.tables]
        cases: list[tuple[str | None, list[str]]] = []
        for leaf in range(model.n_leaves):
            words = describe_leaf(model, leaf, _SHOWN_DIGITS)
            lines = [*comment(f"Rule: {words.rule}", words.equation, width=92), f"leaf := {leaf};"]
            lines += [f"{each.name} := {real(self.unrolled.tables[each][leaf])};" for each in used]
            is_last = leaf == model.n_leaves - 1
            cases.append((None if is_last else " AND ".join(self.printer.rule(model, leaf)), lines))
        rules = branches(cases) if len(cases) > 1 else cases[0][1]
        return ["(* The rules. Each sets the numbers of its leaf's equation. *)", *rules]


def _array(length: int) -> str:
    return f"ARRAY[0..{length - 1}] OF LREAL"


def _named_status(part: Expression) -> Expression:
    if part.operation == "constant":
        return given(_STATUS_NAMES[int(part.values)])
    flag, *choices = part.operands
    return Expression("where", (flag, *map(_named_status, choices)))
