"""Online resampling for labelled event streams.

Names are imported on first use, so that the command line starts quickly.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    pass

_MODULES = {
    "ADASYN": "samplers.adasyn",
    "AllKNN": "samplers.repeated_enn",
    "BadEventError": "errors",
    "Batch": "sample",
    "BorderlineSMOTE": "samplers.borderline_smote",
    "Chain": "samplers.chain",
    "ClassWeights": "samplers.class_weights",
    "CondensedNearestNeighbour": "samplers.condensed",
    "EditedNearestNeighbours": "samplers.enn",
    "InstanceHardnessThreshold": "samplers.instance_hardness",
    "LimitError": "errors",
    "NearMiss": "samplers.nearmiss",
    "NeighbourhoodCleaningRule": "samplers.neighbourhood_cleaning",
    "OneSidedSelection": "samplers.combinations",
    "RandomOverSampler": "samplers.random_over",
    "RandomUnderSampler": "samplers.random_under",
    "RepeatedEditedNearestNeighbours": "samplers.repeated_enn",
    "ResampleError": "errors",
    "ResampledClassifier": "learning.classifier",
    "SMOTE": "samplers.smote",
    "SMOTEENN": "samplers.combinations",
    "SMOTETomek": "samplers.combinations",
    "SVMSMOTE": "samplers.svm_smote",
    "Sample": "sample",
    "Sampler": "samplers.base",
    "SavedStateError": "errors",
    "SettingsError": "errors",
    "SoftNearMiss": "samplers.soft_nearmiss",
    "TomekLinks": "samplers.tomek",
    "compare": "evaluation",
    "load": "storage",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
