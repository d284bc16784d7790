-- A month of history. The tenant t0 has half of the orders, and the others share the rest.
-- Of each thousand orders, one is overpaid, one has a capture retrying, one a capture to review, and ten are unpaid.
-- One in five was captured by an intent. Each order has two events, and one in five hundred payments has no order.
SET session_replication_role = replica; -- The rows are consistent as made, and checking each key would take minutes.
SET synchronous_commit = off;
SET work_mem = '256MB';

CREATE TEMPORARY TABLE made AS
SELECT n, tenant_id COLLATE "C", 'order-' || lpad(n::text, 8, '0') AS id, 'pi_' || lpad(n::text, 24, '0') AS payment,
       500 + n % 20000 AS amount, now() - interval '30 days' * (1 - n::float / size) - interval '1 minute' AS at,
       CASE WHEN fate = 0 THEN 'overpaid' WHEN fate = 5 THEN 'retrying' WHEN fate = 10 THEN 'review'
            WHEN fate % 100 = 1 THEN 'open' ELSE 'paid' END AS fate,
       fate % 5 = 0 AS has_intent, fate IN (5, 10) AS held
FROM CAST(current_setting('benchmark.orders') AS int) AS size, CAST(current_setting('benchmark.tenants') AS int) AS tenants,
     generate_series(1, size) AS n, mod(abs(hashint4(n)), 1000) AS fate,
     concat('t', n % 2 * least(1 + n / 2 % greatest(tenants - 1, 1), tenants - 1)) AS tenant_id
ORDER BY 2, 1;

INSERT INTO orders (tenant_id, id, reference, amount, currency, status, authorized, captured, refunded, refund_pending,
                    disputed, charged_back, attention, dismissed, version, created_at, updated_at)
SELECT tenant_id, id, 'ref-' || id, amount, 'USD',
       CASE WHEN held THEN 'authorized' WHEN fate = 'open' THEN 'open' ELSE 'paid' END, amount * held::int,
       amount * CASE fate WHEN 'paid' THEN 1 WHEN 'overpaid' THEN 2 ELSE 0 END, 0, 0, 0, 0,
       CASE fate WHEN 'overpaid' THEN '{overpaid}' WHEN 'review' THEN '{needs_review}' ELSE '{}' END::text[], '{}',
       2 + 3 * has_intent::int, at, at
FROM made;

INSERT INTO payments (tenant_id, account_id, id, order_id, mode, reference, snapshot, closed, changed_at, checked_at)
SELECT tenant_id, 'stripe', payment, CASE WHEN fate <> 'open' THEN id END, 'test', 'paid-' || id,
       CASE WHEN held THEN format(
           '{"status":"authorized","gateway_status":"requires_capture","amount":%s,"currency":"USD","held":%1$s}', amount)
       ELSE format(
           '{"status":"captured","gateway_status":"succeeded","amount":%s,"currency":"USD",'
           '"captures":[{"id":"ch_%s","amount":%1$s,"state":"succeeded","at":%3$s}]}', amount, n, to_json(at)) END::json,
       false, at, at
FROM made WHERE fate <> 'open' OR n % 5 = 0;

INSERT INTO movement_times
SELECT tenant_id, at, payment, 'stripe', 'capture', 'ch_' || n FROM made WHERE NOT held AND (fate <> 'open' OR n % 5 = 0);

-- One payment in ten is still polled, and the newest one in fifty has an event that waits.
INSERT INTO reads (tenant_id, account_id, subject, priority, due_at, event_id)
SELECT tenant_id, 'stripe', payment, 2, now() + interval '6 hours', NULL FROM made WHERE n % 20 < 2 AND fate = 'paid'
UNION ALL SELECT tenant_id, 'stripe', payment, 1, now(), concat('evt_', lpad(n::text, 23, '0'), 1)
FROM made WHERE at > now() - interval '30 days' / 50 AND fate = 'paid';

INSERT INTO events (tenant_id, account_id, id, type, subject, ignored, received_at)
SELECT tenant_id, 'stripe', concat('evt_', lpad(n::text, 23, '0'), step), type,
       CASE WHEN step = 1 THEN payment END, CASE WHEN step = 0 THEN 'unused_type' END, at - interval '200 ms'
FROM made, LATERAL (VALUES (0, 'customer.created'), (1, 'payment_intent.succeeded')) AS e(step, type)
WHERE fate <> 'open' OR n % 5 = 0;

INSERT INTO intents (tenant_id, order_id, key, number, kind, account_id, payment_id, amount, currency, final, sent_by,
                     request, tag, idempotency_key, identity, captured_before, state, paused, needs_review,
                     cancel_requested, seen, due_at, not_before, retry_until, max_attempts, created_at, updated_at)
SELECT tenant_id, id, 'capture', 1, 'capture', 'stripe', payment, amount, 'USD', true, 'tillwatch',
       '{"kind":"capture"}', 'tw_' || n, md5(id), 'benchmark', 0, CASE WHEN held THEN 'pending' ELSE 'succeeded' END,
       false, fate = 'review', false, NOT held, now() + interval '1 hour', at, at + interval '3 days', 20, at,
       at + interval '1 s'
FROM made WHERE has_intent;

INSERT INTO attempts (tenant_id, order_id, intent_key, number, started_at, lease_until, outcome, finished_at)
SELECT tenant_id, id, 'capture', number, at, at + interval '30 s', CASE WHEN held THEN 'unknown' ELSE 'accepted' END, at
FROM made, generate_series(1, 1 + 7 * held::int) AS number WHERE has_intent;

INSERT INTO audit (tenant_id, at, actor, action, order_id, version, intent_key, state, detail)
SELECT tenant_id, at, 'worker', action, id, version, CASE WHEN version > 2 THEN 'capture' END,
       format('{"status":"%s","amount":%s,"currency":"USD"}', status, amount)::json,
       CASE version WHEN 1 THEN '{}'
           WHEN 2 THEN format('{"account":"stripe","payment":"%s","events":["evt_%s1"]}', payment, lpad(n::text, 23, '0'))
           ELSE format('{"kind":"capture","amount":%s}', amount) END::json
FROM made, LATERAL (VALUES
    (1, 'order.registered', 'open'), (2, 'payment.synced', 'paid'), (3, 'intent.accepted', 'paid'),
    (4, 'attempt.accepted', 'paid'), (5, 'intent.succeeded', 'paid')) AS a(version, action, status)
WHERE version <= 2 OR has_intent;

-- Three days of the large tenant's changes were posted to its application, and one in a hundred failed.
INSERT INTO deliveries (tenant_id, subscription_id, seq, state, tries, attempts, updated_at)
SELECT a.tenant_id, s.id, seq, CASE WHEN seq % 100 = 0 THEN 'failed' ELSE 'delivered' END, 1,
       json_build_array(json_build_object('at', at, 'status', 200, 'error', NULL)), at
FROM audit AS a JOIN subscriptions AS s USING (tenant_id) WHERE order_id IS NOT NULL AND at > now() - interval '3 days';
UPDATE subscriptions SET after_seq = (SELECT max(seq) FROM audit WHERE tenant_id = 't0');

-- One account in fifty has had its signing secret changed.
INSERT INTO rejections
SELECT tenant_id, id, 'signature_mismatch', 'No secret matches.', 9, now(), now() FROM accounts WHERE tenant_id ~ '[05]1$';

-- The worker would have counted all but the last day long ago.
INSERT INTO activity_cursors
SELECT tenant_id, account_id, max(seq) FROM events WHERE received_at < now() - interval '1 day' GROUP BY 1, 2
UNION ALL SELECT tenant_id, '', max(seq) FROM audit WHERE at < now() - interval '1 day' GROUP BY 1;

DROP TABLE made;
RESET ALL;
