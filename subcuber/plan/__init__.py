"""From a scheme and a schedule to a Plan: its derivation, proof, cost and interpreter. Needs no CUDA."""
