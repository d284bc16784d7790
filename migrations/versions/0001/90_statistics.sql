-- However evenly a table was shared when it was last analysed, one tenant may since have come to hold most of it.
-- Left to its statistics, the planner could think that a tenant has one row, and look things up by tenant alone.
ALTER TABLE orders ALTER tenant_id SET (n_distinct = 10);
ALTER TABLE payments ALTER tenant_id SET (n_distinct = 10);
ALTER TABLE events ALTER tenant_id SET (n_distinct = 10);
ALTER TABLE reads ALTER tenant_id SET (n_distinct = 10);
ALTER TABLE audit ALTER tenant_id SET (n_distinct = 10);
ALTER TABLE intents ALTER tenant_id SET (n_distinct = 10);
ALTER TABLE attempts ALTER tenant_id SET (n_distinct = 10);
ALTER TABLE deliveries ALTER tenant_id SET (n_distinct = 10);
ALTER TABLE movement_times ALTER tenant_id SET (n_distinct = 10);
