"""Real series to try the models on.

Each function returns a DataArray as `read_series` does, with the attributes `description`,
`source`, `licence` and `units`. NOTICE.txt in this folder has the licence notices of the packages
that carried the series.
"""

from importlib import resources

import xarray as xr

from dynzoo.reading import read_series


def names() -> list[str]:
    """The name of each series, which is also the name of its function.

    Examples
    --------
    >>> import dynzoo as dz
    >>> dz.datasets.names()[:3]
    ['common_cold', 'fed_funds', 'hes1']
    """
    files = (file.name for file in resources.files(__name__).iterdir())
    return sorted(name.removesuffix(".csv") for name in files if name.endswith(".csv"))


def nile() -> xr.DataArray:
    """The yearly flow of the Nile at Aswan, 1871 to 1970.

    Examples
    --------
    >>> import dynzoo as dz
    >>> dz.datasets.nile().shape
    (100,)
    """
    return _load(
        "nile",
        description="The yearly flow of the Nile at Aswan, 1871 to 1970.",
        source="Cobb (1978), The problem of the Nile, Biometrika 65, 243-251",
        licence="Public domain; carried by statsmodels (BSD-3-Clause)",
        units="10^8 m^3",
    )


def sunspots() -> xr.DataArray:
    """The yearly sunspot number, 1700 to 2008.

    Examples
    --------
    >>> import dynzoo as dz
    >>> dz.datasets.sunspots().shape
    (309,)
    """
    return _load(
        "sunspots",
        description="The yearly sunspot number, 1700 to 2008.",
        source="The US National Geophysical Data Center",
        licence="Public domain; carried by statsmodels (BSD-3-Clause)",
        units="sunspot number",
    )


def fed_funds() -> xr.DataArray:
    """The US federal funds rate by quarter, from mid-1954 to 2010.

    Examples
    --------
    >>> import dynzoo as dz
    >>> dz.datasets.fed_funds().shape
    (226,)
    """
    return _load(
        "fed_funds",
        description="The US federal funds rate by quarter, from mid-1954 to 2010.",
        source="The US Federal Reserve, as given in Stata's usmacro example",
        licence="Carried by statsmodels (BSD-3-Clause)",
        units="percent a year",
    )


def lynx_hare() -> xr.DataArray:
    """Pelts of hare and lynx, in that order, traded in Canada each year, 1900 to 1920.

    Examples
    --------
    >>> import dynzoo as dz
    >>> dz.datasets.lynx_hare().shape
    (21, 2)
    """
    return _load(
        "lynx_hare",
        description="Pelts of hare and lynx, in that order, traded in Canada each year, 1900 to "
        "1920.",
        source="The Hudson's Bay Company, as given by Howard (2009), Modeling basics",
        licence="Carried by pints (BSD-3-Clause)",
        units="thousands of pelts",
    )


def hes1() -> xr.DataArray:
    """Messenger RNA of the transcription factor Hes1, every 30 minutes for four hours.

    Examples
    --------
    >>> import dynzoo as dz
    >>> dz.datasets.hes1().shape
    (9,)
    """
    return _load(
        "hes1",
        description="Messenger RNA of the transcription factor Hes1, every 30 minutes for four "
        "hours.",
        source="Silk and others (2011), Nature Communications 2, 489",
        licence="Carried by pints (BSD-3-Clause)",
        units="relative expression",
    )


def common_cold() -> xr.DataArray:
    """People infected and recovered on each day of a cold outbreak on Tristan da Cunha.

    Examples
    --------
    >>> import dynzoo as dz
    >>> dz.datasets.common_cold().shape
    (21, 2)
    """
    return _load(
        "common_cold",
        description="People infected and recovered on each day of a cold outbreak on Tristan da "
        "Cunha.",
        source="Shibli, Gooch, Lewis and Tyrrell (1971) and Hammond and Tyrrell (1971), as "
        "given by Toni and others (2009)",
        licence="Carried by pints (BSD-3-Clause)",
        units="people",
    )


def nutria() -> xr.DataArray:
    """Female nutria in East Anglia by month, from a retrospective census.

    Examples
    --------
    >>> import dynzoo as dz
    >>> dz.datasets.nutria().shape
    (120,)
    """
    return _load(
        "nutria",
        description="Female nutria in East Anglia by month, from a retrospective census.",
        source="The Global Population Dynamics Database, series 9833 (NERC Centre for "
        "Population Biology, Imperial College, 1999)",
        licence="Carried by particles (MIT)",
        units="abundance, on a scale that particles does not state",
    )


def neuron_counts() -> xr.DataArray:
    """How many of 50 trials showed thalamic firing at each step of whisker stimulation.

    Examples
    --------
    >>> import dynzoo as dz
    >>> dz.datasets.neuron_counts().shape
    (3000,)
    """
    return _load(
        "neuron_counts",
        description="How many of 50 trials showed thalamic firing at each step of whisker "
        "stimulation.",
        source="Temereanca and others (2008), Journal of Neuroscience",
        licence="Carried by particles (MIT)",
        units="count out of 50",
    )


def santa_fe_laser() -> xr.DataArray:
    """The intensity of a far-infrared laser in a chaotic state.

    Examples
    --------
    >>> import dynzoo as dz
    >>> dz.datasets.santa_fe_laser().shape
    (10093,)
    """
    return _load(
        "santa_fe_laser",
        description="The intensity of a far-infrared laser in a chaotic state.",
        source="Huebner, Abraham and Weiss, for the Santa Fe competition (Weigend and "
        "Gershenfeld), from James McNames's copy",
        licence="Carried by reservoirpy (MIT)",
        units="detector level, 0 to 255",
    )


def _load(name: str, description: str, source: str, licence: str, units: str) -> xr.DataArray:
    with resources.as_file(resources.files(__name__) / f"{name}.csv") as path:
        series = read_series(path)
    return series.assign_attrs(description=description, source=source, licence=licence, units=units)
