"""The little that Etude knows of English and Chinese. It knows no domain.

The words are data, in `lexicons/en.toml` and `lexicons/zh.toml`, which `lexicon.py` reads. An entry
is a list of words with spaces between them, a regular expression, a table or a phrase. A regular
expression may go on over lines that are indented by four spaces, and `{section.entry}` in it stands
for another entry of the same file. A language leaves out the entries that it has no use for.

To add a word, add it to its entry. Where the section says that stored skills depend on it, the word
changes which requests those skills accept, so run the tests of matching and of the compiler.

To add a language, write its file and add its code to `lexicon.LANGUAGES`. Teach `phrases_like` to
recognise it, and `tokens.py` its script if that has no spaces. Stemming, and the order of the parts
in dates and amounts, are code: see `stemming.py`, `dates.py`, `values.py` and `amounts.py`.
"""
