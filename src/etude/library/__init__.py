"""Every use case, written once. The shells (`cli/`, `serve/`) and `Library` call these.

A use case is a function whose first argument is an `opened.OpenLibrary`, in the module of its
subject:

    learning     read logs, run a round, draft a guide
    skills       list, find, lint, add and export skills
    versions     one skill's evidence and history, and a person's decisions and edits
    skill_text   a skill in words, as Python or as a diagram
    episodes     list, show, judge and export episodes
    facts        list, search, add, correct and forget facts
    strategies   teach, plan, explain and chat
    running      solve a task, run a skill, and gather the tools for either
    evidence     paired tests, feedback and revision
    savings      what skills have saved, and a forecast of what they would
    curation     plans to merge and retire skills
    admin        settings, copies, checks and forgetting
    labs, experiments    the research features

Three packages hold the work behind long-running shells: `traffic` (the proxy and `wrap`), `coding`
(the hooks) and `jobs` (the workers). All three learn through `scheduler`.

This file imports nothing, since every hook passes through it.
"""
