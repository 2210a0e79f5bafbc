from tilefold._functions.custom import call_body as call_body
