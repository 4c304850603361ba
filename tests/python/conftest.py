import pytest

# Show the differing lines when an assertion in the harness fails.
pytest.register_assert_rewrite("harness")
