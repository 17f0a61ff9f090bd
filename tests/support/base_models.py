"""Factories of third-party base models, which `--base support.base_models:NAME` can import."""

lazy from lightgbm import LGBMClassifier
lazy from sklearn.compose import make_column_transformer
lazy from sklearn.impute import SimpleImputer
lazy from sklearn.linear_model import LogisticRegression
lazy from sklearn.pipeline import make_pipeline
lazy from sklearn.preprocessing import OneHotEncoder
lazy from xgboost import XGBClassifier


def build_lightgbm(**parameters):
    """Return a small LightGBM classifier that subsamples rows, with further `parameters`."""
    return LGBMClassifier(n_estimators=10, min_child_samples=5, subsample=0.8, subsample_freq=1, n_jobs=1, **parameters)


def build_verbose_lightgbm():
    """Return a LightGBM classifier that logs while it is fitted."""
    return build_lightgbm(verbose=1)


def build_xgboost():
    """Return a small XGBoost classifier that subsamples rows."""
    return XGBClassifier(n_estimators=10, subsample=0.8, n_jobs=1)


def build_pipeline():
    """Return a pipeline that selects the columns of `generate_mixed_stream` by name."""
    columns = make_column_transformer((SimpleImputer(), ["size"]), (OneHotEncoder(handle_unknown="ignore"), ["proto"]))
    return make_pipeline(columns, LogisticRegression())
