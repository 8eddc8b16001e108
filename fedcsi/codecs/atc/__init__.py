"""The adaptive transform codec. `docs/atc.md` describes the method and the bit stream."""
