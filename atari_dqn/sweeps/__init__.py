"""Games x seeds x variants, trained on this machine or on Slurm. The run folders are the only record of a sweep."""

LISTED = {  # the settings that have a plural flag of their own, and what it takes
    "game": "games, or the sets atari57, atari49, atari100k and atari5",
    "seed": "as in 0 1 2, or 0,1,2, or 0-4 (default: 0)",
    "preset": "by default, chosen by each game",
}
