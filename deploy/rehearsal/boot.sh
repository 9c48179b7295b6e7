#!/bin/sh
# Process 1 of a rehearsal machine, in namespaces of its own: gives it its own folders, an
# administrator with sudo, and sshd under supervisord.
set -eu
name=$1 disk=$2 public_key=$3
[ $$ = 1 ] || { echo "this is for deploy/rehearse to run" >&2; exit 2; }

mkdir -p "$disk"
cp -a /etc "$disk/etc"
mount --bind "$disk/etc" /etc
for folder in /home /opt /usr/local/bin /var /tmp /run; do
  mkdir -p "$disk$folder"
  mount --bind "$disk$folder" "$folder"
done
mkdir -p /run/sshd /var/cache /var/lib /var/log/supervisor /var/mail /var/tmp
chmod 1777 /tmp /var/tmp
ln -s /run /var/run
rm -rf /etc/gossipknn* /etc/supervisor/conf.d/* /etc/ssh/ssh_host_*

hostname "$name"
echo "127.0.0.1 localhost $name" >/etc/hosts
useradd --create-home --password '*' --shell /bin/sh rehearser
echo 'rehearser ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/rehearser
echo "$public_key" >/etc/ssh/authorized_keys
ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key
cat >/etc/ssh/sshd_config <<END
HostKey /etc/ssh/ssh_host_ed25519_key
AuthorizedKeysFile /etc/ssh/authorized_keys
AllowUsers rehearser
PasswordAuthentication no
Subsystem sftp internal-sftp
END
printf '[program:sshd]\ncommand=/usr/sbin/sshd -D -e\n' >/etc/supervisor/conf.d/sshd.conf
exec supervisord --nodaemon --silent --configuration /etc/supervisor/supervisord.conf
