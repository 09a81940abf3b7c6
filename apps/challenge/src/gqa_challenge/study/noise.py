"""Which of a run's val images were simulated."""

from gqa_data import DataError

from gqa_challenge.run.job import Job


def simulated_images(job: Job) -> set[str]:
    """The val images without a photo, in a run that detects in photos."""

    def lacks_photo(image: str) -> bool:
        try:
            return not job.data.photo(image)
        except DataError:
            return True

    images = job.tables[1].image_ids if job.plan.input.needs("photos") else []
    return set(filter(lacks_photo, images))
