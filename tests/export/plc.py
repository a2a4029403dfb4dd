"""A small, strict PLC, which runs a function block from blark's parse tree.

It converts no type unasked, works out every operand, and stops on any number that is not finite.
"""

import math
import operator
import re
from contextlib import suppress
from datetime import timedelta

import numpy as np
from blark.parse import parse_source_code
from lark import Tree

OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda first, second: first // second if type(first) is int else first / second,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
    "AND": operator.and_,
    "OR": operator.or_,
}
FUNCTIONS = {
    "ABS": abs,
    "SQRT": math.sqrt,
    "EXP": math.exp,
    "SIN": math.sin,
    "MIN": min,
    "MAX": max,
    "LIMIT": lambda low, value, high: min(max(value, low), high),
    "SEL": lambda flag, otherwise, then: {False: otherwise, True: then}[flag],
    "LREAL_TO_DINT": lambda value: range(-(2**31), 2**31)[round(value) + 2**31],
    "DINT_TO_LREAL": float,
}
ZEROS = {"LREAL": 0.0, "INT": 0, "DINT": 0, "BOOL": False, "STRING": b"", "TIME": timedelta()}
ZEROS["TON"] = {"since": None, "ET": timedelta(), "PT": timedelta()}


class Return(Exception):
    pass


class Block:
    def __init__(self, source):
        parsed = parse_source_code(source)
        assert parsed.exception is None, parsed.exception
        (block,) = parsed.tree.children
        self.name, *self._sections, self._body = _shortened(block)[2:-1]
        self.restart()

    def restart(self):
        self.now = timedelta()
        self.values = {}
        self.inputs = []
        for kind, *declarations in self._sections:
            for _, (_, *names), (_, spec, *initial) in _found(declarations, "init_decl"):
                for _, (_, name) in names:
                    assert name.lower() not in self.values and not re.search("__|_$", name)
                    self.values[name.lower()] = self._initial(spec, *initial)
                    self.inputs += [name] * (kind == "input_declarations")

    def scan(self, after=0.0, **inputs):
        """Call the block, `after` some seconds. Returns all its variables."""
        self.now += timedelta(seconds=after)
        for name, value in inputs.items():
            assert name in self.inputs and type(value) is type(self.values[name.lower()])
            self.values[name.lower()] = value
        with suppress(Return):
            self._run(self._body)
        return dict(self.values)

    def _initial(self, spec, initial=None):
        if spec[0] == "array_specification":
            low, high = map(self._run, spec[1][1:])
            values = self._run(initial) if initial else [0.0] * (high + 1)
            return dict(zip(range(low, high + 1), values, strict=True))
        zero = ZEROS[spec[1] if isinstance(spec[1], str) else spec[1][1]]
        return self._run(initial) if initial else zero

    def _place(self, node):
        if node[0] == "variable_name":
            return self.values, node[1].lower()
        whole, (kind, part) = self._run(node[1]), node[2]
        return whole, part[1] if kind == "field_selector" else self._run(part)

    def _run(self, node):
        match node:
            case ["variable_name" | "multi_element_variable", *_]:
                store, key = self._place(node)
                return store[key]
            case ["real_literal", *_, digits]:
                return float(digits)
            case ["integer", digits] | ["signed_integer", digits]:
                return int(digits)
            case ["true" | "false" as word, *_]:
                return word == "true"
            case ["string_literal", text]:
                return re.sub(rb"\$(..)", lambda m: bytes([int(m[1], 16)]), text[1:-1].encode())
            case ["duration", [unit, count]]:
                return timedelta(**{unit: int(count)})
            case ["bracketed_array_initialization" | "bare_array_initialization", *elements]:
                return np.hstack(list(map(self._run, elements))).tolist()
            case ["unary_expression", sign, operand]:
                return {"-": operator.neg, "NOT": operator.not_}[sign](self._run(operand))
            case ["function_call", [_, name], *arguments]:
                return FUNCTIONS[name](*map(self._run, arguments))
            case ["function_call_statement", [_, [_, name], *arguments]]:
                self._time(name, **{key: self._run(value) for _, (_, key), value in arguments})
            case ["assignment_statement", target, _, source]:
                (store, key), value = self._place(target), self._run(source)
                assert type(value) is type(store[key]), key
                store[key] = value
            case ["statement_list" | "else_clause", *statements]:
                for statement in statements:
                    self._run(statement)
            case ["if_statement", condition, body, *others]:
                for kind, *clause in [("if", condition, body), *others]:
                    if kind == "else_clause" or self._run(clause[0]) is True:
                        return self._run(clause[-1])
            case ["for_statement", [_, name], *ends, body]:
                first, last, step = [*map(self._run, ends), 1][:3]
                assert type(self.values[name]) is int
                for self.values[name] in range(first, last + step, step):
                    self._run(body)
            case ["while_statement", condition, body]:
                while self._run(condition):
                    self._run(body)
            case ["return_statement"]:
                raise Return
            case [_, first, *rest]:
                value = self._run(first)
                for sign, other in zip(rest[::2], map(self._run, rest[1::2]), strict=True):
                    assert type(value) is type(other), node
                    value = OPERATORS[sign](value, other)
                    assert type(value) is not float or math.isfinite(value), node
                return value

    def _time(self, name, IN, PT=None):
        """The standard's on-delay timer, TON."""
        timer = self.values[name] = dict(self.values[name])
        timer["PT"] = timer["PT"] if PT is None else PT
        if timer["since"] is None or not IN:
            timer["since"] = self.now if IN else None
        timer["ET"] = min(self.now - timer["since"], timer["PT"]) if IN else timedelta()


def _shortened(node):
    """As nested lists, without the levels that only pass a value on."""
    if not isinstance(node, Tree):
        return str(node)
    children = [_shortened(child) for child in node.children if child is not None]
    passes_on = re.search("expression|constant|integer_literal|param_|_element$", node.data)
    return children[0] if passes_on and len(children) == 1 else [str(node.data), *children]


def _found(nodes, ending):
    for node in nodes:
        if isinstance(node, list):
            yield from [node] if node[0].endswith(ending) else _found(node[1:], ending)
