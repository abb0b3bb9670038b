PHONE = {"width": 390, "height": 844}


def cut_off(tab):
    """The cells and controls that reach past the edge of the window, and the boxes that would have to be scrolled."""
    return tab.evaluate("""() => [...document.querySelectorAll('td, dd, a, input, select, button, .card')]
        .filter(each => each.getBoundingClientRect().right > innerWidth
            || each.matches('.card') && each.scrollWidth > each.clientWidth)
        .map(each => each.textContent)""")
