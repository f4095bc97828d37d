# Paste this at https://api.slack.com/apps, under Create New App, From a manifest.
display_information:
  name: Paddock
  description: Tells of GitHub Actions jobs, and keeps their pods for debugging
features:
  bot_user:
    display_name: Paddock
    always_online: false
oauth_config:
  scopes:
    bot: [chat:write]
settings:
  interactivity:
    is_enabled: true
  socket_mode_enabled: true
  org_deploy_enabled: false
  token_rotation_enabled: false
