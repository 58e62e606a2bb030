"""The devices and builds that only the tests use. docs/testing.md describes them."""
