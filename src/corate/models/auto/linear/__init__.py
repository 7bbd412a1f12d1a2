"""The linear ranker: item-to-item weights, blended. It lists where a history has no order."""
