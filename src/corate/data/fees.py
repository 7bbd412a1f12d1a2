"""The titles of order lines that are no product, such as postage."""

_ALWAYS = "postage|shipping|carriage|freight|delivery|handling|discount|coupon|tip|gratuity|tax|vat|versand|pfand"
_QUALIFIERS = "and|standard|express|free|next|day|flat|rate|international|local|dotcom|online|sales|code|costs?"
_LAST_WORDS = "fees?|charges?|surcharges?|commission|adjustment|postage|deposits?"
# A whole title must match, so that a shipping box is a product.
FEE_TITLE = (
    rf"(?i)^\W*(?:(?:(?:{_QUALIFIERS})\W+)*(?:{_ALWAYS})(?:\W+(?:{_ALWAYS}|{_QUALIFIERS}))*"
    rf"|(?:\w+\W+){{0,2}}(?:{_LAST_WORDS})|manual|rounding|versandkosten|p&p)\W*$"
)
