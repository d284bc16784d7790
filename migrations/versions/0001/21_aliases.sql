-- The charges and checkout sessions that led to a payment before it had an order. Their events are that order's too.
CREATE INDEX payments_by_alias ON payments (tenant_id, alias_of) WHERE alias_of IS NOT NULL AND order_id IS NULL;
