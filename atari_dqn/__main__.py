from atari_dqn.commands import main

raise SystemExit(main())
