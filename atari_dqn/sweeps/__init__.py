"""Many runs at once: games x seeds x variants."""
