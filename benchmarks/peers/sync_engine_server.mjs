// The least server that stripe-sync-engine needs. The database comes from the PG* variables.
import cluster from "node:cluster";
import http from "node:http";
import { createRequire } from "node:module";

// The package's ES module build cannot find its own migrations.
const require = createRequire(import.meta.url);
const { StripeSync, runMigrations } = require("@supabase/stripe-sync-engine");
const Stripe = require("stripe");
const { PORT, PROCESSES, POOL, STUB_PORT, API_KEY, WEBHOOK_SECRET } = process.env;

function serve() {
  const sync = new StripeSync({
    stripeSecretKey: API_KEY,
    stripeWebhookSecret: WEBHOOK_SECRET,
    revalidateObjectsViaStripeApi: ["payment_intent"],
    backfillRelatedEntities: false,
    poolConfig: { max: Number(POOL) },
  });
  // It has no setting for the API's address, so its client is replaced before any request is made.
  sync.stripe = new Stripe(API_KEY, { protocol: "http", host: "127.0.0.1", port: STUB_PORT, telemetry: false });

  const server = http.createServer((request, response) => {
    const chunks = [];
    request.on("data", (chunk) => chunks.push(chunk));
    request.on("end", async () => {
      try {
        await sync.processWebhook(Buffer.concat(chunks), request.headers["stripe-signature"]);
        response.end();
      } catch (error) {
        response.statusCode = 500;
        response.end(String(error));
      }
    });
  });
  server.listen(Number(PORT), "127.0.0.1");
}

if (cluster.isPrimary) await runMigrations({ schema: "stripe", logger: console });
if (cluster.isPrimary && Number(PROCESSES) > 1) {
  for (let started = 0; started < Number(PROCESSES); started++) cluster.fork();
} else {
  serve();
}
