"""Python source and arithmetic as trees. Nothing is evaluated."""

import ast
import re
import warnings
from typing import Any

from rehearing.judge.values.difference import OTHER_VALUE, PERHAPS_OTHER_VALUE, Change
from rehearing.judge.values.trees import Constant, Tree, tree_change

_LONGEST = 1_000_000  # characters
_FILE_NAME = "<recorded>"
_ARITHMETIC = re.compile(r"(?=.*\d\W*?[-+*/%^×÷])[\d\s.()+\-*/%^×÷]+")
_NUMBERS = re.compile(r"\d*\.\d+|\d+").findall
_SIGNS = str.maketrans({"×": "*", "÷": "/"})
_PROGRAM = re.compile(r"^(?:import \w[\w., ]*$|from [\w.]+ import |(?:def|class) \w.*:$|print\()", re.MULTILINE)
_COMMENTS = re.compile("#.*").findall

# What the parser finds odd in recorded code, such as a stray backslash, is not for the user's terminal.
warnings.filterwarnings("ignore", module=_FILE_NAME)


def is_program(text: str) -> bool:
    """Whether the text has a line that only Python would have."""
    return bool(_PROGRAM.search(text, 0, 2000))


def is_arithmetic(text: str) -> bool:
    """Whether the text is numbers and operators."""
    return len(text) <= 2000 and bool(_ARITHMETIC.fullmatch(text))


def comments(source: str) -> list[list[str]]:
    """The words after each `#`, which a tree leaves out."""
    return [comment[1:].replace("'", '"').split() for comment in _COMMENTS(source)]


def tree(source: str, *, commutes: bool = False) -> Tree | None:
    """The tree of Python source, or None. `commutes` makes `a + b` the same as `b + a`."""
    if len(source) > _LONGEST:
        return None
    try:
        return _tree(ast.parse(source, _FILE_NAME), commutes)
    except SyntaxError, ValueError, RecursionError, MemoryError:  # MemoryError is the parser's own stack
        return None


def arithmetic_change(a: str, b: str) -> Change | None:
    """How the text `b` differs from the calculation `a`."""
    if not is_arithmetic(b):
        return PERHAPS_OTHER_VALUE
    was, now = (sorted(map(float, _NUMBERS(text))) for text in (a, b))
    if was != now:  # far quicker to see than their trees
        return OTHER_VALUE if len(was) == len(now) else PERHAPS_OTHER_VALUE
    return tree_change(*(tree(text.strip().translate(_SIGNS), commutes=True) for text in (a, b)))


def _tree(node: Any, commutes: bool) -> Tree:
    if isinstance(node, list):
        return tuple(_tree(item, commutes) for item in node)
    if isinstance(node, ast.Constant):
        is_whole = commutes and isinstance(node.value, float) and node.value.is_integer()
        return Constant(repr(node.value).removesuffix(".0") if is_whole else repr(node.value))
    if commutes and isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Mult):
        return type(node.op).__name__, *sorted((_tree(node.left, commutes), _tree(node.right, commutes)), key=repr)
    if isinstance(node, ast.AST):
        return type(node).__name__, *(_tree(value, commutes) for _, value in ast.iter_fields(node))
    return repr(node)
