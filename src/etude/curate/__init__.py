"""Keeping a library sound.

`planner` makes a plan from `restore`, `retire`, `merge` and `generalise`. `apply` carries it out.
`similarity` compares skills, for merging and for `lint`. `revise` turns rejections into edits,
`forget` erases data, `callers` retests programs, and `upgrade` brings old pipelines up to date.
"""
