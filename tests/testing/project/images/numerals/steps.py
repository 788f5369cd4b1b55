import helpers
import roman
import tabulate

HELPERS_NAME = helpers.NAME


def parse_numeral(text):
    return roman.fromRoman(text)


def get_tabulate_version():
    return tabulate.__version__


def echo(value):
    return value
