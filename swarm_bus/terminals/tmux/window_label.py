"""A window name that gives way to the old one by itself, written in tmux's own language.

tmux has no hook for a program that exits back to its shell, but automatic renaming notices. So the
window is renamed automatically, by a format that yields the label for as long as the pane runs the
same program. Any other name, the old one or one that the user sets, ends the label for good, and a
hook then puts the window's options back. All state is in options of the window, named `@swarm-*`.
"""

import re

_PANE = "#{pane_id}"
_PROGRAM = "#{pane_id} #{pane_dead} #{pane_current_command}"

_IS_SHOWN = "#{==:#{window_name},#{@swarm-label}}"
_IS_WATCHED = "#{||:#{==:#{@swarm-watch}," + _PANE + "},#{==:#{@swarm-watch}," + _PROGRAM + "}}"
_IS_DUE = "#{&&:" + _IS_SHOWN + ",#{P:#{?" + _IS_WATCHED + ",1,}}}"
_IS_LABELLED = "#{!=:#{@swarm-label},}"
_HAS_ENDED = "#{?" + _IS_SHOWN + ",0," + _IS_LABELLED + "}"
_HAS_OUR_FORMAT = "#{m:*@swarm-label*,#{automatic-rename-format}}"
_NAME_AS_TYPED = r"#{s/\\([\\$])/\1/:window_name}"  # renaming escapes these anew
_OLD_NAME = "#{?@swarm-automatic,#{E:@swarm-format},#{@swarm-name}}"
_FORMAT = "#{?" + _IS_DUE + ",#{@swarm-label}," + _OLD_NAME + "}"

# A hook on the window would hide the user's global ones. A global one has its own slot among them.
_HOOK = "window-renamed[7927]"
_STATE = ("label", "watch", "name", "automatic", "format")


def allowed(name: str) -> str:
    """A format for the name. It has `_` for each dot and colon in 3.7, which alone refuses them."""
    return re.sub("[.:]", r"#{?#{==:#{version},3.7},_,\g<0>}", name)


def put(pane: str, label: str, until_exit: bool) -> str:
    """Commands that label the pane's window. A label holds no quote, and nothing of a format."""
    on = f"-t {pane}"
    watch = _PROGRAM if until_exit else _PANE
    return f"""
        {_tidy(on)}
        if-shell -F {on} '{_IS_LABELLED}' '' {{
            set-option -wF {on} @swarm-name '{_NAME_AS_TYPED}'
            set-option -wF {on} @swarm-automatic '#{{automatic-rename}}'
            set-option -wF {on} @swarm-format '#{{automatic-rename-format}}'
        }}
        set-hook -gw '{_HOOK}' {{ {_tidy("")} }}
        set-option -wF {on} @swarm-label '{allowed(label)}'
        set-option -wF {on} @swarm-watch '{watch}'
        set-option -w {on} automatic-rename-format '{_FORMAT}'
        {_rename(on, "#{@swarm-label}")}
    """


def remove(pane: str, label: str) -> str:
    """Commands that bring back the window's old name, if it still shows this label."""
    on = f"-t {pane}"
    shows_this_one = "#{&&:" + _IS_SHOWN + ",#{==:#{@swarm-label}," + allowed(label) + "}}"
    return f"""
        if-shell -F {on} '{shows_this_one}' {{
            {_rename(on, _OLD_NAME)}
            {_put_back(on)}
        }}
    """


def _rename(on: str, name: str) -> str:
    """`rename-window` turns automatic renaming off, which is the sign of a user's own name."""
    return f"rename-window {on} '{name}' ; set-option -w {on} automatic-rename on"


def _tidy(on: str) -> str:
    """Put the options back if the window no longer shows its label."""
    return f"if-shell -F {on} '{_HAS_ENDED}' {{ {_put_back(on)} }}"


def _put_back(on: str) -> str:
    """Restore the two options, except for one that the user has changed in the meantime."""
    forget = " ; ".join(f"set-option -wu {on} @swarm-{name}" for name in _STATE)
    return f"""
        if-shell -F {on} '{_HAS_OUR_FORMAT}' {{
            {_restore(on, "automatic-rename-format", "@swarm-format")}
        }}
        if-shell -F {on} '#{{automatic-rename}}' {{
            {_restore(on, "automatic-rename", "@swarm-automatic")}
        }}
        {forget}
    """


def _restore(on: str, option: str, saved: str) -> str:
    """Have the window inherit the option, unless it had a different value of its own."""
    differs = f"#{{!=:#{{{option}}},#{{{saved}}}}}"
    own_value = f"set-option -wF {on} {option} '#{{{saved}}}'"
    return f"set-option -wu {on} {option} ; if-shell -F {on} '{differs}' {{ {own_value} }}"
