from fastapi import APIRouter

from service.api.routes import grants, sessions, shares, users

router = APIRouter()
for feature in (shares, users, sessions, grants):
    router.include_router(feature.router)
