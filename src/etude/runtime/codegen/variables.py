"""The names in a program that is being written, and which of them are sure to have a value."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

from etude.dsl.terms import Expr, Term, conjuncts, expr, walk
from etude.skills.program import function_name, is_plain_name


@dataclass(frozen=True)
class Variables:
    """The variables as they are at one place in the program."""

    names: dict[Expr, str]
    """The variable that holds each reference, and each term that was computed before."""
    sure: set[Expr]
    """The references that have a value here. Any other may be None."""
    taken: frozenset[str]
    lists: frozenset[Expr] = frozenset()
    imports: set[str] = field(default_factory=set)
    unsure: set[Expr] = field(default_factory=set)
    """The references that were used where they may have no value."""

    def inside(self, test: Term = True) -> Self:
        """Return the variables of a nested block, in which a test is known to hold."""
        sure = set(self.sure)
        for part in conjuncts(test):
            match part:
                case Expr("present", (Expr() as reference,)):
                    sure.add(reference)
                case Expr("not", (Expr("present", (Expr("error", step),)),)):
                    if Expr("error", step) in sure:
                        sure |= {Expr("result", step), Expr("pages", step)}
        return replace(self, names=dict(self.names), sure=sure)

    def fresh(self, wanted: str, also: Iterable[str] = ()) -> str:
        """Return the wanted name, with a number after it if it is taken or is among `also`."""
        base = function_name(wanted.strip("_") or "value")
        used = {*self.taken, *self.names.values(), *also}
        choices = (base, *(f"{base}_{n}" for n in range(2, len(used) + 3)))
        return next(name for name in choices if name not in used and is_plain_name(name))

    def item(self, name: Term) -> Self:
        """Return the variables inside a loop or a comprehension over an item of this name."""
        item, inner = expr("item", name), self.inside()
        # What was computed for an outer item of this name does not hold for this one.
        for known in [known for known in inner.names if item in walk(known)]:
            del inner.names[known]
        is_free = self.fresh(str(name)) == name
        inner.names[item] = self.fresh(str(name) if is_free else f"each_{name}")
        inner.sure.add(item)
        return inner

    def helper(self, name: str, *arguments: str) -> str:
        """Return a call to a function of the module `sandbox`, and note that it is imported."""
        if name in self.names.values():  # hidden by a parameter, which keeps its slot's name
            self.imports.add(f"{name} as {name}_")
            return f"{name}_({', '.join(arguments)})"
        self.imports.add(name)
        return f"{name}({', '.join(arguments)})"
