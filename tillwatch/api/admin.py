"""Tenants, keys and gateway accounts."""

from fastapi import APIRouter, Request, Response

from operations import accounts, tenancy
from operations.accounts import AccountView
from operations.inputs import AccountSettings, NewKey, NewTenant
from operations.paging import LIMIT_DEFAULT, Page
from tillwatch.api.common import TENANT, Limit, SlugInPath, also, created_or_same, json, who

router = APIRouter(tags=["administration"])


@router.post("/v1/tenants", response_model=tenancy.TenantView, status_code=201)
async def create_tenant(request: Request, tenant: NewTenant) -> Response:
    return json(await tenancy.create_tenant(*who(request), tenant), 201)


@router.get("/v1/tenants", response_model=Page[tenancy.TenantView])
async def list_tenants(request: Request, limit: Limit = LIMIT_DEFAULT, cursor: str | None = None) -> Response:
    return json(await tenancy.tenant_page(*who(request), limit, cursor))


@router.get(TENANT, response_model=tenancy.TenantView)
async def get_tenant(request: Request, tenant: str) -> Response:
    return json(await tenancy.get_tenant(*who(request), tenant))


@router.post(f"{TENANT}/keys", response_model=tenancy.NewKeyView, status_code=201)
async def create_key(request: Request, tenant: str, key: NewKey) -> Response:
    """The key is shown this once."""
    return json(await tenancy.create_key(*who(request), tenant, key), 201)


@router.get(f"{TENANT}/keys", response_model=Page[tenancy.KeyView])
async def list_keys(request: Request, tenant: str, limit: Limit = LIMIT_DEFAULT, cursor: str | None = None) -> Response:
    return json(await tenancy.key_page(*who(request), tenant, limit, cursor))


@router.delete(TENANT + "/keys/{key}", status_code=204)
async def revoke_key(request: Request, tenant: str, key: SlugInPath) -> Response:
    await tenancy.revoke_key(*who(request), tenant, key)
    return Response(status_code=204)


@router.put(TENANT + "/accounts/{account}", response_model=AccountView, responses=also(201, AccountView))
async def save_account(request: Request, tenant: str, account: SlugInPath, settings: AccountSettings) -> Response:
    return created_or_same(await accounts.save(*who(request), tenant, account, settings))


@router.get(TENANT + "/accounts/{account}", response_model=AccountView)
async def get_account(request: Request, tenant: str, account: SlugInPath) -> Response:
    return json(await accounts.get(*who(request), tenant, account))


@router.get(f"{TENANT}/accounts", response_model=Page[AccountView])
async def list_accounts(
    request: Request, tenant: str, limit: Limit = LIMIT_DEFAULT, cursor: str | None = None
) -> Response:
    return json(await accounts.page(*who(request), tenant, limit, cursor))
