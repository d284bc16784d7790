"""A status route as it is usually written: one pooled query a request. It checks no key and joins nothing."""

import os
from typing import Any

from fastapi import FastAPI, HTTPException
from sqlalchemy import text
from sqlalchemy.ext.asyncio import create_async_engine

_ORDER = text("SELECT * FROM orders WHERE tenant_id = :tenant AND id = :order")

engine = create_async_engine("postgresql+psycopg://", pool_size=int(os.environ["POOL"]), max_overflow=0)
app = FastAPI()


@app.get("/v1/tenants/{tenant}/orders/{order}")
async def get_order(tenant: str, order: str) -> dict[str, Any]:
    async with engine.connect() as connection:
        row = (await connection.execute(_ORDER, {"tenant": tenant, "order": order})).mappings().first()
    if row is None:
        raise HTTPException(404)
    return dict(row)
