"""Getting stored mail in front of its reader, by the safest route that is open.

One message goes through these modules, in this order:

    mailbox   stores it for each recipient, and marks the recipient as due
    dispatch  tries each due recipient at once, and starts a courier for any that must wait
    courier   is a background process that keeps trying one recipient
    router    makes one attempt: `probes` gathers the facts, and `gate` picks a route or a wait
    routes    takes that route: the host's message socket, typing into the pane, or a wake
    handover  gives it to the model from a hook: at a prompt, after a tool call, or as a turn ends

A wake is anything that makes an idle agent start a turn. `budget` limits wakes, `usage` counts
tokens, and `outage` stores a failed turn and holds mail. `message_texts` and `brief` word it all.
"""
