"""The artifact evaluation. ArtifactEval.md is its manual."""
