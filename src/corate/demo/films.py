"""A small, made-up film data set. Every title and rating comes from this script."""

import numpy as np
import polars as pl

VIEWERS = 400
FILMS = {
    "Sci-Fi": (
        "Starship Meridian; Robots of Europa; The Mars Relay; Beyond the Ninth Orbit; Android Summer; "
        "Signal from Andromeda; The Last Warp Gate; Colony on Titan; Galaxy Salvage Crew; Clone Station Zero; "
        "Voyage to the Dark Nebula; The Time Engine; Asteroid Miners; Planet of Glass"
    ),
    "Romance": (
        "Love Letters to Lisbon; A Kiss at the Harbour; Two Hearts in Autumn; The Second First Date; "
        "Wedding by the Lake; Sweethearts of Platform Nine; The Florist's Valentine; Falling for the Neighbour; "
        "A Honeymoon Postponed; Slow Dance in Seville; Yours, Eventually; The Summer We Eloped; "
        "Roses Every Tuesday; Love After Closing Time"
    ),
    "Horror": (
        "The Haunting of Crow Mill; Night of the Hollow Ghouls; Screams in the Cellar; The Cursed Lighthouse; "
        "Vampire Ferry; Graveyard Lullaby; The Thing in the Well; Zombie Harvest Fair; Whispers in the Crypt; "
        "The Bleeding Portrait; Werewolf Marsh; Demon on the Stairs; The Skeleton Choir; Coffin for Rent"
    ),
    "Western": (
        "Showdown at Dry Fork; The Sheriff of Copper Gulch; Six Guns to Sundown; Outlaws of Cactus Ridge; "
        "The Long Cattle Trail; Stagecoach to Nowhere Creek; A Saddle Full of Silver; The Last Saloon; "
        "Bounty at Buzzard Pass; Rustlers' Moonrise; The Tin Star Widow; Dust and Spurs; "
        "Posse from Red Mesa; Gold Rush Gunslinger"
    ),
    "Family": (
        "The Puppy Who Ran for Mayor; Penguins on Holiday; Grandma's Flying Teapot; The Littlest Dragon Bakes; "
        "Kitten Detectives; The Treehouse Circus; A Hedgehog Goes to School; Bunny's Big Balloon; "
        "The Teddy Bear Orchestra; Duckling Pirates; The Giggling Giraffe; Snowman's First Picnic; "
        "Otters in Pyjamas; The Pony Post Office"
    ),
}


def tables(seed: int = 0) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the ratings and the films. Each viewer loves one genre, likes a second and dislikes a third."""
    rng = np.random.default_rng(seed)
    titles = [(title, genre) for genre, names in FILMS.items() for title in names.split("; ")]
    films = pl.DataFrame(titles, schema=["title", "genres"], orient="row").with_row_index("item", 1)
    genre_of = np.array([list(FILMS).index(genre) for _, genre in titles])
    quality, popularity = rng.normal(0, 0.3, len(titles)), rng.uniform(0.6, 1.2, len(titles))
    # By the place that a genre has in a viewer's affections: the chance of watching, and the usual rating.
    chances, levels = np.array([0.55, 0.25, 0.06, 0.06, 0.12]), np.array([4.6, 3.8, 3.0, 3.0, 1.6])
    viewers = []
    for viewer in range(1, VIEWERS + 1):
        places = (np.arange(len(FILMS)) if viewer == 1 else rng.permutation(len(FILMS)))[genre_of]
        seen = np.flatnonzero(rng.random(len(titles)) < chances[places] * popularity * (0.7 if viewer == 1 else 1))
        stars = np.clip(np.rint(levels[places[seen]] + quality[seen] + rng.normal(0, 0.5, len(seen))), 1, 5)
        viewers.append(
            pl.DataFrame({"user": np.full(len(seen), viewer), "item": seen + 1, "rating": stars.astype(int)})
        )
    return pl.concat(viewers), films
