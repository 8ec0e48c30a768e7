"""The columns of the inputs, with DuckDB's names for their types."""

MONEY = "DECIMAL(12,2)"

ORDER_COLUMNS = {
    "order_id": "BIGINT",
    "customer_id": "BIGINT",
    "region": "VARCHAR",
    "status": "VARCHAR",
    "order_date": "DATE",
    "qty": "BIGINT",
    "unit_price": MONEY,
    "sku": "VARCHAR",
    "note": "VARCHAR",
}
CUSTOMER_COLUMNS = {"customer_id": "BIGINT", "company": "VARCHAR", "tier": "VARCHAR"}
PRICE_COLUMNS = {"sku": "VARCHAR", "since": "DATE", "list_price": MONEY}
READING_COLUMNS = {"id": "BIGINT", "taken": "TIMESTAMP", "volts": "DOUBLE", "amps": "DOUBLE", "celsius": "DOUBLE"}
WIDE_COLUMNS = {f"c{index}": ["BIGINT", "VARCHAR", MONEY, "DATE"][index % 4] for index in range(200)}

FIXED_LAYOUT = {
    "order_id": (0, 10),
    "customer_id": (10, 8),
    "status": (18, 10),
    "order_date": (28, 10),
    "qty": (38, 4),
    "unit_price": (42, 10),
    "sku": (52, 12),
}
"""Each column's start and width."""
