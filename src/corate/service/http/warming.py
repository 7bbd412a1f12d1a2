"""Ask a model what the service will be asked, so that no request waits for a kernel to compile or load."""

import numpy as np

from corate.recommender.answers.similar import RelatedItems
from corate.recommender.request.query import Query
from corate.service.http import answers, asking, catalogue, lists
from corate.service.http.schemas import (
    ExplainBody,
    ItemsQuery,
    ListBody,
    ListRequest,
    PairQuery,
    RankBody,
    SimilarQuery,
)
from corate.service.state.overlay import View


def warm(view: View) -> None:
    recommender = view.recommender
    most_popular = view.pipeline.models.popularity[0][:1].astype(np.int32)
    item = recommender.items.id_text(int(most_popular[0]))
    fan = view.pipeline.people.visit(history=[item])
    for mode in recommender.modes:
        visits: list[dict[str, list[str]]] = [
            {"history": [item], "exclude": [item]},
            {"history": [item]},
            {"rated": [item]},
            {"rated": []},
        ]
        if "together" in recommender.relations:
            visits.append({"cart": [item]})
        requests: list[ListRequest] = [ListBody.model_validate(who | {"mode": mode, "why": True}) for who in visits]
        lists.answer_all(view, asking.query(requests[0]), requests, {})
    for column in list(catalogue.info(view).filters)[:1]:
        ruled = ListBody(history=[item], cap={column: 1}, boost={f"{column}!=": 2.0})
        lists.answer_all(view, asking.query(ruled), [ruled], {})
    for relation in recommender.relations:  # `similar` itself would print a notice for an empty list
        RelatedItems(view.pipeline, Query(), relation, allowed=None).table(most_popular, whole=False)
    answers.explain(view, fan, ExplainBody(item=item))
    answers.rank(view, fan, RankBody(items=[item]))
    catalogue.items(view, ItemsQuery(q="a search"))
    if recommender.ratings.feedback.has_histories:
        answers.similar_users(view, fan, SimilarQuery())
    if recommender.has_ratings:
        answers.predict(view, fan, PairQuery(user="a fan", item=item))
