"""How alike items look to a person, who gives each trusted column about the same say."""

from functools import cached_property

import numpy as np

from corate.arrays import Floats
from corate.kernels.rows import Rows
from corate.models.content.features import FeatureSpace
from corate.models.content.fields import RangeField

# A column has its whole say from this share of the features' squared length on. A title always has.
_WHOLE_SHARE = 0.1
# Being of one year or price makes items less alike than sharing a word or a tag does.
_RANGE_SAY = 0.2


class AttributeSimilarity:
    """Two items' likeness is the weighted mean of their cosines in each column. Its numbers count apart."""

    def __init__(self, space: FeatureSpace, features: Rows) -> None:
        self._features = features
        numeric = {field.column for field in space.ranges if field.kind != "year"}
        keys = [(field.column, isinstance(field, RangeField) or field.column in numeric) for field in space.fields]
        distinct = list(dict.fromkeys(keys))
        owners = np.array([distinct.index(key) for key in keys], np.int32)
        self._groups = owners.repeat(np.diff(space.starts))
        says = np.minimum(np.bincount(owners, space.shares) / _WHOLE_SHARE, 1)
        says[[key == ("title", False) for key in distinct]] = 1
        says *= [_RANGE_SAY if is_range else 1 for _, is_range in distinct]
        self._says = says / says.sum()

    def balanced(self, features: Rows) -> Rows:
        """Rescale features, so that their product is the likeness."""
        groups = self._groups[features.indices]
        cells = features.row_numbers().astype(np.int64) * len(self._says) + groups
        lengths = np.maximum(np.bincount(cells, features.values**2), 1e-30)
        return features.with_values(features.values * np.sqrt(self._says[groups] / lengths[cells]))

    @cached_property
    def _holders(self) -> Rows:
        parts = [self.balanced(self._features.slice(*span)) for span in self._features.blocks()]
        return Rows.stack(parts).transpose()

    def products(self, query: Rows, count: int) -> Floats:
        """Return the likeness of one balanced row with each of `count` items. Those added since the fit get 0."""
        found = self._holders.take(query.indices)
        return np.bincount(found.indices, found.values * query.values.repeat(found.lengths), count).astype(np.float32)
