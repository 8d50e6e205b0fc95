"""Games x seeds x variants, trained on this machine or on Slurm. The run folders are the only record of a sweep."""
