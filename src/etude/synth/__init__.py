"""The compiler: from recorded runs to pipelines, with no model and no I/O.

It is programming by example. docs/compiler.md follows two runs through it. `learn/tasks.py` takes
a whole task through these stages, in order:

1. `examples.examples_in` turns each successful run into an `Example`: a request, and its calls.
2. `requests.marks.marked` marks the words of each request that may be values, by following them
   into the calls, and the clauses that have no effect.
3. `grouping.kinds.kinds_of` groups the examples into kinds of task.
4. `tasks.compile_kind` compiles one kind. It calls `grouping.clusters.clusters_of`, which fits the
   whole kind and, if no one procedure explains that, its parts. `fit.fit` fits all the examples
   that it is given or else those of one of their `grouping.routes`, in these steps:

   - `requests.slots.name_slots` decides which values are the same slot.
   - `procedure.induction.induce` builds the steps and loops, one tool at a time. It keeps a
     `values.table.Table` of everything that the next step could refer to. From that table,
     `arguments.search.explain` finds a term for each argument, `guards.learn_guard` finds when the
     step runs, and `preconditions` finds what must hold before a write. `costs` ranks rival terms.
   - `requests.wordings.request_of` gives the wordings that the pipeline answers.

5. `compile_kind` then guards the pipeline against the runs that it would get wrong, and
   cross-validates it: `verify.replay` replays the held-out tasks, and `verify.gate` judges them.
6. `names` names and describes the skill.

Runs that are never alike as wholes still teach reads to make ahead, and single steps. The entry
point for those is `fragments.compile.compile_fragments`. A step answers either to a result
(`fragments.steps`), or to a user's "yes" (`fragments.agreed_steps`).
"""
