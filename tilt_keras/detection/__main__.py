from tilt_keras.detection.cli.main import main

if __name__ == "__main__":
    main()
