from corate.service.http.warming import warm


def test_warming_prints_no_notice_of_its_own_empty_lists(connect, shop, caplog):
    client = connect(recommender=shop)
    assert shop.similar("Bananas", relation="after").is_empty()
    caplog.clear()
    with caplog.at_level("INFO", "corate"):
        warm(client.live.view)
    assert "Nothing to list" not in caplog.text
