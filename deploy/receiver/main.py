"""What happens after each publication. Replace the body with your own: purge a cache, or tell an app."""

from headwater.receiver import receiver
from headwater.serve.store import Document


@receiver
def main(control: Document) -> None:
    print(f"Publication {control['publish_id']} is live, with {control['root_doc_count']} roots.", flush=True)
