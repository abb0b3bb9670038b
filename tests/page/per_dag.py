"""An auth manager with permissions per DAG, which Airflow's simple one lacks."""

from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager


class PerDag(SimpleAuthManager):
    def is_authorized_dag(self, *, user, details=None, **request):
        if user.username == "guest" and details and details.id != "item_similarity_unbuilt":
            return False
        return super().is_authorized_dag(user=user, details=details, **request)
