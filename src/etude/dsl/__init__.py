"""The one small language in which pipelines write their arguments and their guards.

`terms` has the syntax tree, `syntax` its JSON, `operators` the table of operators, `evaluate` the
interpreter, and `phrases` the terms in plain words.

To add an operator, such as `{"absolute": [-3]}`:

1. Write a function of its arguments' values in `arithmetic`, `strings`, `structures` or
   `predicates`. It never guesses: it raises `Missing` for a value of the wrong kind, as `as_number`
   in `functions` does, and `Unsure` for any other doubt.
2. Add a line to `OPERATORS` in `operators`:
   `"absolute": Operator("t", arithmetic.absolute, "{0} without its sign")`. A condition takes a
   second phrase, for when it does not hold, as `ends_with` does.

A pipeline that uses it can now be read, run and shown, and a program can import it from `sandbox`.
The compiler uses it only once a search in `synth/` proposes it. Its name is stored in users' files,
so it can never change.

An operator that must not evaluate every argument, as `if` must not, has no function. It needs an
entry in `_FORMS` in `evaluate`, and one in `IDIOMS` in `runtime/codegen/terms.py`.
"""
