"""A reader for each log format.

Files are already decompressed, decoded and cut into records, of JSON or from the rows of CSV,
when a reader sees them.
To add a format:

1. Write a module here, starting from `steps.py`, which is a short and complete example. It ends
   by defining one of the two shapes in `format.py`:

       MY_AGENT = RunFormat("my-agent", _recognises, _read)

   A `RunFormat` is for a log in which each record holds a whole run. An `EventFormat` is for one
   in which a run is spread over many records, as in `codex.py`.
2. In `_recognises(record)`, return whether a record is of this format. Test for keys that no other
   format has, since it is also shown the records of other formats.
3. In `_read(record, log)`, build a `Transcript` with its methods `add`, `call` and `answer`, and
   return `log.episodes(transcript, facts_of(record))`. If the record holds chat messages,
   `chat.read_conversation` does all of that. Take values with `text_of`, `list_of` and `record_of`
   from `episodes/values.py`, which check them and make text storable.
4. Drop nothing silently. Raise `Malformed` for a bad record, which is then reported with its line.
   Call `transcript.lose` where a run lacks a part, and count a sound record that is passed over in
   `log.left_out`.
5. Add the format to `KNOWN` in `recognition.py`, before any that would also recognise its records.
   That makes its name a choice of `--format`.
6. Test it in `tests/episodes`, give the fuzzer a sample in `benchmarks/faults/sample_logs.py`, and
   add it to the list of formats in `docs/logs.md`.

If only the messages have a shape of their own, teach that to `episodes/dialects.py` instead.
"""
