"""Training boosted trees with LightGBM, and laying them out for the scoring kernel."""

from typing import Any

import numpy as np

from cardwatch.engine.features import RULE
from cardwatch.engine.model import TREE, TREE_DEPTH

ROUNDS = 80
# Random thresholds overfit less, which matters more than their coarseness while frauds are this few.
RANDOM_SPLITS_BELOW = 600
_LEAVES = 1 << TREE_DEPTH
_PARAMETERS = {
    "objective": "binary",
    "learning_rate": 0.15,
    "max_depth": TREE_DEPTH,
    "num_leaves": 20,
    "max_bin": 127,
    "min_data_in_leaf": 15,
    "lambda_l2": 10.0,
    "max_delta_step": 4.0,  # frauds are rare, so the first steps would be huge
    "feature_fraction": 0.5,
    "use_missing": False,
    # The same data gives the same trees.
    "deterministic": True,
    "force_row_wise": True,
    "num_threads": 1,
    "verbosity": -1,
}


def fit_trees(features: np.ndarray, fraud: np.ndarray, weights: np.ndarray, gently: bool) -> np.ndarray:
    """`gently` is for labels that are only guesses: fewer and smaller trees, which count half."""
    import lightgbm  # slow to import, and many runs never train

    # The trees start from the fused score, so with little to learn from they change little.
    odds = np.log(weights[fraud].sum() / weights[~fraud].sum())
    start = odds + features[:, RULE] - np.average(features[:, RULE], weights=weights)
    data = lightgbm.Dataset(
        np.ascontiguousarray(features), fraud.astype(np.float32), weight=weights, init_score=start
    )
    parameters = _PARAMETERS | {"extra_trees": bool(gently or fraud.sum() < RANDOM_SPLITS_BELOW)}
    if not gently:
        return lay_out(lightgbm.train(parameters, data, ROUNDS).dump_model())
    trees = lay_out(lightgbm.train(parameters | {"num_leaves": 8}, data, ROUNDS // 2).dump_model())
    trees["leaf"] /= 2
    return trees


def lay_out(dump: dict[str, Any]) -> np.ndarray:
    trees = np.zeros(len(dump["tree_info"]), TREE)
    trees["threshold"] = np.inf  # below an early leaf, every row goes left
    for number, info in enumerate(dump["tree_info"]):
        feature, threshold, leaf = (trees[part][number] for part in ("feature", "threshold", "leaf"))
        waiting = [(info["tree_structure"], 1)]
        while waiting:
            node, position = waiting.pop()
            if "leaf_value" in node:
                leaf[(position << (TREE_DEPTH + 1 - position.bit_length())) - _LEAVES] = node["leaf_value"]
            else:
                feature[position], threshold[position] = node["split_feature"], node["threshold"]
                waiting += [(node["left_child"], 2 * position), (node["right_child"], 2 * position + 1)]
    return trees
