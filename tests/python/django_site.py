"""A Django site for gunicorn to load before it forks."""

import os

from django.conf import settings
from django.core.cache import cache
from django.core.wsgi import get_wsgi_application
from django.http import JsonResponse
from django.urls import path
from django.views.decorators.cache import cache_page

settings.configure(
    SECRET_KEY="test", ALLOWED_HOSTS=["*"], ROOT_URLCONF=__name__,
    CACHES={"default": {"BACKEND": "larder.django.LarderCache", "OPTIONS": {"timeout": 30}}},
)
application = get_wsgi_application()
cache.set_many({"hits": 0, "loaded by": {"pid": os.getpid()}})


def count(request):
    return JsonResponse({"hits": cache.incr("hits"), "pid": os.getpid(),
                         "loaded by": cache.get("loaded by")["pid"]})


urlpatterns = [path("count", count), path("page", cache_page(600)(count))]
