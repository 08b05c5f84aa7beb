# What ssh, wsl.exe and docker say when they fail. The first row whose `match` is found in the output is the one.
# `match` is a regular expression, case-insensitive. In the texts, {name} is the machine's name, {address} its
# destination or distribution, and {login} the user's own command for logging in to it.
# `command` is what follows `ninfer-tray` in the command that does what the last sentence of `hint` says.

ssh:
- code: host_key_changed
  match: 'REMOTE HOST IDENTIFICATION HAS CHANGED|host key for .* has changed|REVOKED HOST KEY'
  title: The host key of {address} is not the one that OpenSSH knows.
  hint: Another machine may be answering in its place. If you know why the key changed, `{login}` names the line of known_hosts to replace.
- code: host_key_unknown
  match: 'Host key verification failed'
  title: OpenSSH does not know the host key of {address}.
  hint: Run `{login}` once, and accept the key if its fingerprint is that machine's. NInfer Tray never accepts one for you.
- code: login_refused
  match: 'Permission denied \(|Too many authentication failures'
  title: '{address} refused the login.'
  hint: '`{login}` must work without a password or a question. Put your public key there, and add a key that has a passphrase to your agent with ssh-add.'
- code: ssh_destination
  match: '(hostname|remote username) contains invalid characters|^usage: ssh'
  title: OpenSSH does not take {address} for a destination.
  hint: Give [user@]host, or a Host alias from your OpenSSH config, where an unusual user name can go too.
- code: ssh_config
  match: "Bad configuration option|Can't open user config file|Bad owner or permissions on|bad configuration options"
  title: OpenSSH refuses its configuration.
  hint: Correct it until `{login}` works.
- code: ssh_forwarding
  match: 'Could not request local forwarding|administratively prohibited'
  title: A port could not be forwarded through {address}.
  hint: Its sshd needs AllowTcpForwarding, and any LocalForward of that Host in your own config must be free.
- code: machine_unreachable
  match: 'Could not resolve hostname|^ssh: connect to host|kex_exchange_identification|Connection (timed out|closed|reset)'
  title: '{name} cannot be reached at {address}.'
  hint: Check that it is awake and on the network, and that `{login}` works.

wsl:
- code: wsl_distribution_missing
  match: 'WSL_E_DISTRO_NOT_FOUND|no distribution with the supplied name'
  title: WSL has no distribution named {address}.
  hint: See which distributions there are.
  command: machines distributions
- code: wsl_unavailable
  match: 'WSL_E_WSL_OPTIONAL_COMPONENT_REQUIRED|HCS_E_(SERVICE_NOT_AVAILABLE|HYPERV_NOT_INSTALLED)|0x80370102|Subsystem for Linux is not installed|aka\.ms/wslinstall|Wsl/CallMsi/'
  title: WSL 2 cannot start on this computer.
  hint: Turn on virtualisation in the firmware, run `wsl --install` as an administrator, and restart Windows.
- code: wsl_failed
  match: 'Wsl/[\w/]+'
  title: WSL could not start {address}.
  hint: Run `wsl --shutdown`, then check that `{login}` works.

docker:
- code: docker_denied
  match: 'permission denied while trying to connect'
  title: You may not use Docker.
  hint: Run `sudo usermod -aG docker $USER` and log in again. NInfer Tray gets the new group only after you quit it.
  command: quit
- code: docker_not_running
  match: 'Cannot connect to the Docker daemon|failed to connect to the docker API|error during connect|could not be found in this WSL 2 distro'
  title: Docker is not running.
  hint: Start it. With Docker Desktop, also turn on its WSL integration for this distribution.
- code: container_credentials
  match: 'error getting credentials'
  title: Docker could not pull the image, because its credential helper needs an interactive log-on.
  hint: The image is public. Point DOCKER_CONFIG at a folder whose config.json holds an empty object, and try again.
- code: container_no_gpu
  match: 'could not select device driver|nvidia-container-cli: |failed to discover GPU vendor'
  title: The container cannot see the card.
  hint: Check that `nvidia-smi` works here, and install the NVIDIA Container Toolkit. Under WSL, the driver belongs in Windows alone.
- code: container_mounts
  match: 'mount.*not a directory|bind source path does not exist'
  title: Docker's view of this machine's files is stale.
  hint: Docker Desktop loses it in a reboot or a WSL restart. Restart Docker Desktop while this distribution runs, then start again.
- code: container_exists
  match: 'container name .* is already in use'
  title: A container that is not ours has the name that was chosen.
  hint: It has been left alone. Start again, which chooses another name.
- code: container_port
  match: 'port is already allocated|address already in use|ports are not available'
  title: Docker could not publish the engine's port, which another program holds or Windows has reserved.
  hint: Start again, which chooses another port.
- code: container_image_missing
  match: 'No such image'
  title: The engine's image is no longer in Docker.
  hint: Install the engine again to pull it.
  command: engines install {name}
- code: container_image_refused
  match: 'manifest unknown|pull access denied|no matching manifest|failed to resolve reference.*not found'
  title: The registry does not offer the pinned image.
  hint: The release may have been withdrawn. You can take up a newer one.
  command: lanes import
- code: container_disk_full
  match: 'no space left on device'
  title: Docker's disk is full.
  hint: '`docker system df` shows what takes the room.'
