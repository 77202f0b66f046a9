import sys

if sys.argv[1:2] == ["hook"]:  # A person waits for each hook, so it does without the CLI's imports
    from etude.serve.hook import run

    run(sys.argv[2:])
else:
    from etude.cli import main

    main()
