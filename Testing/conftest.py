import importlib.util

# A GPU server runs the tests marked `gpu` with only pytest, NumPy, SciPy, scikit-learn and CuPy.
if importlib.util.find_spec("hypothesis"):
    from hypothesis import settings

    settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
    settings.load_profile("quick")
