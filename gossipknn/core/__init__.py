"""The protocol, with no I/O: a host is handed envelopes and hands back envelopes."""
