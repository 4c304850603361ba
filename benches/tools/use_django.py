"""Answers 3,000 requests to a ticket tracker: queries on SQLite, templates, forms and the usual middleware."""

from collections.abc import Iterator

import django
from django import forms
from django.conf import settings
from django.core.paginator import Paginator
from django.db import connection, models
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.test import Client
from django.urls import path
from inputs import print_digest, rng, words

PAGES = {
    "site": "<title>{% block title %}{% endblock %}</title><main>{% block main %}{% endblock %}</main>",
    "board": """{% extends "site" %}{% block title %}{{ team.name|capfirst }}{% endblock %}{% block main %}
        <table>{% for ticket in page %}<tr{% if ticket.hours > 30 %} class="large"{% endif %}>
        <td><a href="{% url 'ticket' ticket.id %}">{{ ticket.summary|truncatewords:4 }}</a>
        <td>{{ ticket.get_state_display }}<td>{{ ticket.hours }} hour{{ ticket.hours|pluralize }}{% endfor %}</table>
        Page {{ page.number }} of {{ page.paginator.num_pages }}{% endblock %}""",
    "edit": """{% extends "site" %}{% block main %}<form method="post">{{ form }}</form>{% endblock %}""",
}
LOADERS = [("django.template.loaders.cached.Loader", [("django.template.loaders.locmem.Loader", PAGES)])]
TEAMS, TICKETS = 12, 480

settings.configure(
    ALLOWED_HOSTS=["*"],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
    MIDDLEWARE=[
        "django.middleware.http.ConditionalGetMiddleware",
        "django.middleware.common.CommonMiddleware",
        "django.middleware.clickjacking.XFrameOptionsMiddleware",
    ],
    ROOT_URLCONF="__main__",
    SECRET_KEY="of no use",
    TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates", "OPTIONS": {"loaders": LOADERS}}],
)
django.setup()


class Record(models.Model):
    class Meta:
        abstract = True
        app_label = "tracker"


class Team(Record):
    name = models.SlugField(unique=True)


class Ticket(Record):
    team = models.ForeignKey(Team, models.PROTECT, related_name="tickets")
    summary = models.CharField(max_length=200)
    state = models.IntegerField(choices=list(enumerate(["open", "started", "closed"])))
    hours = models.PositiveIntegerField()


TicketForm = forms.modelform_factory(Ticket, fields=["summary", "state", "hours"])


def board(request: HttpRequest, name: str) -> HttpResponse:
    team = get_object_or_404(Team, name=name)
    page = Paginator(team.tickets.order_by("state", "-hours", "id"), 15).get_page(request.GET.get("page"))
    return render(request, "board", {"team": team, "page": page})


def workload(request: HttpRequest, name: str) -> HttpResponse:
    states = Ticket.objects.filter(team__name=name).values("state").annotate(hours=models.Sum("hours"))
    return JsonResponse({"states": list(states.order_by("state"))})


def ticket(request: HttpRequest, number: int) -> HttpResponse:
    form = TicketForm(request.POST, instance=get_object_or_404(Ticket, id=number))
    if not form.is_valid():
        return render(request, "edit", {"form": form})
    return redirect("board", form.save().team.name)


urlpatterns = [
    path("teams/<slug:name>/", board, name="board"),
    path("teams/<slug:name>/workload/", workload),
    path("tickets/<int:number>/", ticket, name="ticket"),
]


def fill_database() -> None:
    with connection.schema_editor() as schema:
        for model in Team, Ticket:
            schema.create_model(model)
    teams = Team.objects.bulk_create(Team(name=f"team-{number}") for number in range(TEAMS))
    for _ in range(TICKETS):
        rng.choice(teams).tickets.create(summary=words(3, 9), state=rng.randrange(3), hours=rng.randrange(40))


def browse(client: Client) -> Iterator[HttpResponse]:
    for _ in range(1000):
        team = f"/teams/team-{rng.randrange(TEAMS)}/"
        yield client.get(team, {"page": rng.randint(1, 3)})
        yield client.get(team + "workload/")
        change = {"summary": words(3, 9), "state": rng.randrange(3), "hours": rng.randrange(-10, 40)}
        yield client.post(f"/tickets/{rng.randint(1, TICKETS)}/", change)


fill_database()
print_digest((response.status_code, response.content) for response in browse(Client()))
